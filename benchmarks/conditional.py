"""A list of dicts as an Optuna user would write it: choices first, then what they allow."""

from optuna.distributions import CategoricalDistribution, IntDistribution


def suggest(trial, space):
    """Return a trial's parameters. Each name is one parameter, whichever dicts it is in."""
    cases, params = space if isinstance(space, list) else [space], {}
    for name in [name for name, values in cases[0].items() if isinstance(values, list)]:
        options = list(dict.fromkeys(value for case in cases for value in case[name]))
        params[name] = trial.suggest_categorical(name, options)
        cases = [case for case in cases if params[name] in case[name]]
    for name, values in cases[0].items():
        if isinstance(values, CategoricalDistribution):
            params[name] = trial.suggest_categorical(name, values.choices)
        elif name not in params:
            draw = trial.suggest_int if isinstance(values, IntDistribution) else trial.suggest_float
            params[name] = draw(name, values.low, values.high, log=values.log)
    return params
