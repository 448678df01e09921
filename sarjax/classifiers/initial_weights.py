"""The initial weights that `config.train.init` names: those of a trained run, or ImageNet weights."""

from typing import NamedTuple

from ml_collections import ConfigDict

from sarjax.classifiers.model_type import ParentRun
from sarjax.config import require_setting
from sarjax.config.model import build_model
from sarjax.data.input_spec import InputSpec
from sarjax.errors import SarjaxError, format_option
from sarjax.training.imagenet import ImageNetWeights, find_timm_model
from sarjax.training.settings import infer_variable_shapes
from sarjax.training.transfer import (
    Leaves,
    PretrainedWeights,
    convert_imagenet_weights,
    find_backbone_parameters,
    flatten_variables,
    transfer_weights,
)

_IMAGENET_CLASS_COUNT = 1000


class InitialWeights(NamedTuple):
    """The `leaves` that replace a network's random initialisation, and the parameters that stay `frozen`."""

    leaves: Leaves
    frozen: frozenset[str]


def is_run_path(init: str) -> bool:
    """Return whether a value of `train.init` names a run directory."""
    return bool(init) and init.partition(":")[0] != "imagenet"


def find_imagenet_weights(config: ConfigDict) -> ImageNetWeights:
    """Locate or download the ImageNet weights of `config.model`.

    Raises:
        SarjaxError: If the model has none, or they cannot be found.
    """
    timm_name = find_timm_model(build_model(config.model.to_dict(), _IMAGENET_CLASS_COUNT))
    if timm_name is None:
        raise SarjaxError(f"config.train.init: there are no ImageNet weights for {config.model.name}")
    directory = config.train.init.partition(":")[2]
    advice = f"in a directory, and set {format_option('config.train.init', 'imagenet:FOLDER')}"
    return ImageNetWeights.find(timm_name, directory, advice)


def load_initial_weights(
    config: ConfigDict, input_spec: InputSpec, parent_run: ParentRun | None, member_index: int = 0
) -> InitialWeights:
    """Load the weights of `train.init`, adapted to the bands and the classes of an experiment.

    Args:
        config: The resolved config.
        input_spec: The input specification of the experiment.
        parent_run: The run that `train.init` names, if it names one.
        member_index: The index of the network in its ensemble. It starts from the parent's network of the same index,
            so that the members stay diverse.

    Returns:
        The weights, which are empty if `train.init` is.

    Raises:
        SarjaxError: If the parent run has no network, or the weights do not fit the model.
    """
    if not config.train.init:
        return InitialWeights({}, frozenset())
    source = _read_pretrained_weights(config, parent_run, member_index)
    class_count, band_count = len(input_spec.classes), len(input_spec.polarisations)
    shapes = flatten_variables(infer_variable_shapes(config, class_count, band_count))
    # The head consists of the variables whose shapes depend on the number of classes.
    shapes_with_extra_class = flatten_variables(infer_variable_shapes(config, class_count + 1, band_count))
    head_names = {name for name, leaf in shapes.items() if leaf.shape != shapes_with_extra_class[name].shape}
    try:
        leaves = transfer_weights(source, shapes, head_names, input_spec.polarisations, input_spec.classes)
    except SarjaxError as error:
        raise SarjaxError(f"config.train.init={config.train.init} does not fit {config.model.name}: {error}") from error
    return InitialWeights(leaves, find_backbone_parameters(leaves, head_names) if config.train.freeze else frozenset())


def _read_pretrained_weights(config: ConfigDict, parent_run: ParentRun | None, member_index: int) -> PretrainedWeights:
    if parent_run is None:
        return convert_imagenet_weights(find_imagenet_weights(config).read(), stretched_input=not config.input.native)
    networks = parent_run.model.networks
    require_setting(config, "train.init", networks, "a run that holds a network")
    network = networks[member_index % len(networks)]
    return PretrainedWeights(flatten_variables(network.variables), network.domain.polarisations, network.domain.classes)
