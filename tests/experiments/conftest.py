import pytest


@pytest.fixture(scope="session")
def datasets(tmp_path_factory):
    return tmp_path_factory.mktemp("minari")


@pytest.fixture(autouse=True)
def _small_datasets_of_our_own(datasets, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(datasets))
    monkeypatch.setattr("rltab.experiments.sweep.sweeping.DATASET_EPISODES", 200)
