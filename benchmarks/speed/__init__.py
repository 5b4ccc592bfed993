"""How soon banditune reaches the results of Optuna and FLAML, on three tracks."""
