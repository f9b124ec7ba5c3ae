import pytest


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return request.param


@pytest.fixture(scope="session")
def example_data(tmp_path_factory):
    from rltab_deep.offline.example_data import write_example_data

    return write_example_data(tmp_path_factory.mktemp("deep") / "data")
