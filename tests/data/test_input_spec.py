import dataclasses

import pytest

import sarjax
from sarjax.data.input_spec import InputSpec

SIMULATED_CHIPS = sarjax.simulate(2)


@pytest.mark.parametrize(("slant_spacing", "expected"), [(None, 3.8), (2.3, 2.3)])
def test_convert_chips_applies_the_slant_spacing_only_to_slc_chips(slant_spacing, expected):
    chips = SIMULATED_CHIPS.replace(framed_by_length=True, spacing=[(13.9, 3.8), (10, 10)])
    input_spec = dataclasses.replace(InputSpec.from_chips(chips), slant_spacing=slant_spacing)
    assert input_spec.convert_chips(chips).spacing.tolist() == [[13.9, expected], [10, 10]]


def test_validate_chips_names_the_python_parameter_for_a_simulated_model():
    with pytest.raises(sarjax.SarjaxError, match="allow_simulated=True"):
        InputSpec.from_chips(SIMULATED_CHIPS).validate_chips(SIMULATED_CHIPS.replace(simulated=False))
