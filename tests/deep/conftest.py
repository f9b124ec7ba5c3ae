import pytest


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return request.param


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    from rltab.envs.stand_in import write_stand_in

    return write_stand_in(tmp_path_factory.mktemp("deep") / "data")
