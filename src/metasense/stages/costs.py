"""Measure each expert's seconds for an image. Timings vary, so trial tables hold none."""

from metasense.datasets.image_set import ImageSet
from metasense.experts.backends import load_encoder
from metasense.experts.timing import seconds_for_an_image
from metasense.files import write_json
from metasense.hardware import choose_hardware
from metasense.stages import paths
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params


def run(params: Params) -> Outcome:
    images, hardware = ImageSet.load(paths.IMAGES), choose_hardware(params.hardware)
    costs = {
        name: seconds_for_an_image(name, load_encoder(expert), images, hardware, expert.batch_size)
        for name, expert in params.experts.items()
    }
    write_json(paths.COSTS, costs)
    return Outcome({"ran_on": str(hardware)}, {"seconds_for_an_image": costs})
