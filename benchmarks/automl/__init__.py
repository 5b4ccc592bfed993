"""The automatic estimators on raw frames, against AutoGluon and FLAML."""
