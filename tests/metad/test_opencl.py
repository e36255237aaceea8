import numpy as np
import pytest

from metasense.errors import MetasenseError
from metasense.metad.build import load_model
from metasense.metad.opencl import choose_device
from metasense.metad.settings import MetadSettings
from metasense.metad.toolchain import ensure_pocl, ensure_toolchain, pocl_vendors
from metasense.metad.windows import PROGRAM, fit_windows, stan_data, units_before

from helpers import mirror_stream


@pytest.fixture
def pocl(monkeypatch):
    ensure_toolchain()
    ensure_pocl()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(pocl_vendors()))
    return choose_device("opencl")


def test_without_a_device_auto_uses_the_cpu_and_opencl_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    assert choose_device("auto") is None
    with pytest.raises(MetasenseError, match=r"no OpenCL device .* `metasense setup --pocl`"):
        choose_device("opencl")


@pytest.mark.slow
def test_auto_passes_over_a_device_that_is_no_gpu(pocl):
    assert not pocl.is_gpu
    assert choose_device("auto") is None


@pytest.mark.slow
def test_the_opencl_build_launches_kernels_and_gives_the_cpu_builds_density(
    pocl, tmp_path, monkeypatch
):
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path))
    data = stan_data(units_before(mirror_stream([0.5, 1, 2], 300), 300, MetadSettings()), 3)
    rng = np.random.default_rng(0)
    sizes = {"expert_mean": 3, "window_z": data["n_units"], "pass_z": data["n_criteria"]}
    point = {name: rng.normal(size=size) for name, size in sizes.items()}
    point |= {"group_z": 0.3, "expert_sd_z": -0.2, "window_sd_z": 0.7}

    def launched():
        # PoCL builds a kernel's shared object only when that kernel is enqueued.
        return list(tmp_path.rglob("*.so"))

    on_cpu = load_model(PROGRAM, None).log_prob(point, data, sig_figs=16)
    assert not launched()
    on_device = load_model(PROGRAM, pocl).log_prob(point, data, sig_figs=16)
    assert launched()
    np.testing.assert_allclose(on_device, on_cpu, rtol=1e-10, atol=1e-10)


@pytest.mark.slow
def test_both_builds_sample_the_same_posterior(pocl):
    stream, settings = mirror_stream([0.5, 2], 101), MetadSettings(chains=2, warmup=200, draws=400)
    on_cpu, on_device = (fit_windows(stream, settings, device) for device in (None, pocl))
    np.testing.assert_allclose(on_device["meta_d"], on_cpu["meta_d"], atol=0.12)
