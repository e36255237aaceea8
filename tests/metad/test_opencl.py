from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from opencl_loaders import wrapped_loader

from metasense.errors import MetasenseError
from metasense.metad.settings import MetadSettings
from metasense.metad.windows.stan_fit import PROGRAM, fit_windows, stan_data, units_before
from metasense.stan import opencl, placement
from metasense.stan.build import load_model
from metasense.stan.opencl import usable_devices
from metasense.stan.sampling import sample
from metasense.stan.settings import SamplerSettings

from helpers import mirror_stream


def window_data(n_experts):
    return stan_data(units_before(mirror_stream([1] * n_experts, 500), 500, MetadSettings()))


def test_without_a_device_auto_uses_the_cpu_and_opencl_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    assert usable_devices(SamplerSettings()) == []
    with pytest.raises(MetasenseError, match=r"no OpenCL device .* `metasense setup --pocl`"):
        usable_devices(SamplerSettings(backend="opencl"))


def test_users_choose_the_platform_and_device(pocl):
    assert usable_devices(SamplerSettings(platform=0, device=0)) == [pocl]
    with pytest.raises(MetasenseError, match=r"at platform 0, device 3\. `metasense doctor`"):
        usable_devices(SamplerSettings(platform=0, device=3))


def test_sampling_on_a_device_launches_our_kernel_and_gives_the_cpus_posterior(
    pocl, tmp_path, monkeypatch
):
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path))

    def fit(backend):
        settings = MetadSettings(backend=backend, chains=2, warmup=200, draws=400)
        windows = fit_windows(mirror_stream([0.5, 2], 101), settings)
        # PoCL builds a kernel's shared object only when that kernel is enqueued.
        return windows, {file.name for file in tmp_path.rglob("*.so")}

    (on_cpu, none), (on_device, launched) = fit("cpu"), fit("opencl")
    assert (none, launched) == (set(), {"type2.so"})
    assert on_device["ran_on"][0] == f"OpenCL, {pocl.name}"
    np.testing.assert_allclose(on_device["meta_d"], on_cpu["meta_d"], atol=0.1)


@pytest.mark.parametrize(("on_device", "is_chosen"), [(0.5, True), (0.99, False), (2, False)])
def test_auto_takes_a_device_only_where_it_is_faster(pocl, monkeypatch, on_device, is_chosen):
    monkeypatch.setattr(placement, "gradient_seconds", lambda *run: on_device if run[2] else 1)
    chosen = placement.choose_device(PROGRAM, window_data(40), SamplerSettings(), [pocl])
    assert (chosen == pocl) == is_chosen


def test_auto_goes_on_without_a_device_that_fails(pocl, caplog):
    gone = type(pocl)(**vars(pocl) | {"index": 5})
    assert placement.choose_device(PROGRAM, window_data(40), SamplerSettings(), [gone]) is None
    assert "OpenCL could not find the device" in caplog.text


def test_a_device_that_fails_is_never_replaced_by_the_cpu_in_silence(pocl):
    gone = type(pocl)(**vars(pocl) | {"vendors_platform": 5})
    with pytest.raises(RuntimeError):
        load_model(PROGRAM, gone).sample(window_data(1), chains=1, show_progress=False)


# A loader that passes all on to the real one, but gives a context to one process at a time.
EXCLUSIVE_LOADER = """
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
typedef void* Create(void*, unsigned, void*, void*, void*, int*);
void* clCreateContext(void* a, unsigned b, void* c, void* d, void* e, int* status) {
  if (flock(open(LOCK, O_CREAT | O_RDWR, 0600), LOCK_EX | LOCK_NB)) return *status = -2, (void*)0;
  usleep(300000);
  return ((Create*)dlsym(dlopen(LOADER, RTLD_NOW), "clCreateContext"))(a, b, c, d, e, status);
}
"""


@pytest.fixture
def exclusive(pocl, tmp_path):
    return wrapped_loader(pocl, EXCLUSIVE_LOADER, tmp_path)


def test_on_a_device_in_exclusive_mode_chains_take_turns(pocl, exclusive, monkeypatch, caplog):
    monkeypatch.setattr(SamplerSettings, "parallel_chains", 2)

    def draws(device):
        settings = SamplerSettings(chains=2, warmup=20, draws=20)
        with sample(PROGRAM, window_data(1), settings, device) as fit:
            return fit.draws()

    np.testing.assert_array_equal(draws(exclusive), draws(pocl))
    assert caplog.text.count("so they take turns") == 1


def test_a_device_that_another_process_holds_is_named_as_the_cause(exclusive, tmp_path):
    with FileLock(tmp_path / "lock"), pytest.raises(MetasenseError, match="in exclusive mode"):
        sample(PROGRAM, window_data(1), SamplerSettings(), exclusive).__enter__()


def test_nvidias_driver_is_found_without_its_vendor_file(pocl, tmp_path, monkeypatch):
    """PoCL stands in, under the name of NVIDIA's library."""
    library = next(Path(pocl.vendors).glob("*.icd")).read_text().strip()
    (tmp_path / "libnvidia-opencl.so.1").symlink_to(library)
    for beside in Path(library).parent.iterdir():
        (tmp_path / beside.name).symlink_to(beside)
    monkeypatch.delenv("OCL_ICD_VENDORS")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(opencl, "_SYSTEM_VENDORS", tmp_path / "absent")
    monkeypatch.setattr(opencl, "pocl_vendors", lambda: None)
    monkeypatch.setattr(opencl, "cache_dir", lambda: tmp_path)
    assert opencl.list_devices() == []
    (tmp_path / "nvidia-smi").touch(mode=0o755)
    assert [device.name for device in opencl.list_devices()] == [pocl.name]
