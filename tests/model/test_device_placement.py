"""Whole jobs keep each tensor on the right device, as far as a machine without a GPU can show."""

import numpy as np
import pytest
import torch
from pretend_gpu import DeviceRules, PretendBackend

import lampinn as lp

TASK = {"k": 2.2, "A": 1.5}
XS = {"x": np.linspace(0, 1, 9)}


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.setattr("lampinn.kernels.backends._is_gpu", lambda device: device != "cpu")
    monkeypatch.setattr("lampinn.kernels.backends._cuda_backend", lambda *_, **__: PretendBackend())
    with DeviceRules():
        yield


def test_the_pretence_refuses_what_cuda_refuses():
    there = torch.ones(2, device="cuda") * torch.tensor(2.0)
    assert there.device.type == "cuda"
    assert (there.cpu() + torch.ones(2)).tolist() == [3, 3]
    with pytest.raises(AssertionError, match="mixes"):
        there + torch.ones(2)
    with pytest.raises(AssertionError, match="NumPy"):
        np.asarray(there)


def test_the_paper_preset_trains_there_and_solves_anywhere(rod_file, small_settings, tmp_path):
    lp.train(rod_file, preset="paper", **small_settings).save(tmp_path / "model")
    there, here = (lp.load(tmp_path / "model", name).solve(TASK) for name in ("auto", "cpu"))
    assert (there.backend, here.backend) == ("cuda", "cpu")
    np.testing.assert_allclose(there.evaluate(XS)["u"], here.evaluate(XS)["u"], rtol=1e-5)


def test_the_default_solver_goes_there_only_if_asked(rod_models):
    for asked, backend in (("auto", "cpu"), ("cuda", "cuda")):
        solution = lp.load(rod_models["default"], asked).solve(TASK)
        assert (solution.status, solution.backend) == ("converged", backend)
        np.testing.assert_allclose(solution.evaluate(XS)["u"], 1.5 * np.exp(-2.2 * XS["x"]), 1e-3)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_network_on_either_device_gets_its_loss_beside_it(rod_file, device):
    family = lp.family(rod_file)
    network = lp.RoutedNetwork(family, clusters=2, width=8).to(device)
    fused, plain = (lp.PhysicsLoss(family, 2500, 1, backend=name) for name in ("auto", "torch"))
    loss = fused(network, TASK)
    assert (fused.backend, loss.device.type) == ("cuda", device)
    assert loss.item() == pytest.approx(plain(network, TASK).item(), rel=1e-4)
    assert network(torch.zeros(3, 1, device=device)).device.type == device
