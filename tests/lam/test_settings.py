import numpy as np
import pytest

from lampinn import InputError
from lampinn.lam.settings import preset


def test_given_values_replace_the_presets_and_none_does_not():
    settings = preset("paper", seed=np.int64(7), precision=None)
    assert (settings.preset, settings.seed) == ("paper", 7)
    assert type(settings.seed) is int
    assert settings.precision == preset("paper").precision


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("fast", {}, "no preset 'fast'.*default, paper"),
        ("paper", {"widht": 3}, "no setting 'widht'.*width"),
        ("paper", {"width": 10**9}, "width must be a whole number from 1 to"),
        ("paper", {"width": 2.5}, "whole number"),
        ("paper", {"width": True}, "whole number"),
        ("paper", {"interior": 10**12}, "interior must be"),
        ("paper", {"rate": float("nan")}, "rate must be"),
        ("paper", {"activation": "relu"}, "tanh, sin.*'relu'"),
    ],
)
def test_bad_settings_are_named(name, given, message):
    with pytest.raises(InputError, match=message):
        preset(name, **given)
