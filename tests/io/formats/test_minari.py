import numpy as np
import pytest
from gymnasium import spaces

import rltab
from rltab.io.formats.write import write_log
from tests.io.views import episodes

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")

BITS = np.array([[0, 1], [1, 1], [1, 0]], np.int8)
OBSERVATIONS = {
    "discrete": (spaces.Discrete(3, start=5), np.array([5, 6, 7]), [5, 6, 7]),
    "text": (spaces.Text(4), ["a", "b", "NA"], ["a", "b", "NA"]),
    "bits": (spaces.MultiBinary(2), BITS, [(0, 1), (1, 1), (1, 0)]),
    "tuple": (
        spaces.Tuple([spaces.Discrete(2)] * 2),
        tuple(BITS.T.astype(int)),
        [(0, 1), (1, 1), (1, 0)],
    ),
    "dict": (
        spaces.Dict(keys=spaces.MultiBinary(2), room=spaces.Discrete(3)),
        {"room": np.arange(3), "keys": BITS},
        [(0, 1, 0), (1, 1, 1), (1, 0, 2)],
    ),
}


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    """Have Minari itself write two episodes with no environment: one ends and one is cut off."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def create(kind, data_format="hdf5", **changes):
        space, observations, _ = OBSERVATIONS[kind]
        buffers = [
            minari.data_collector.EpisodeBuffer(
                **{
                    "observations": observations,
                    "actions": np.array([0, 1]),
                    "rewards": [1.0, 2.0],
                    "terminations": [False, ends],
                    "truncations": [False, not ends],
                }
                | changes
            )
            for ends in (True, False)
        ]
        return minari.create_dataset_from_buffers(
            "walk-v0",
            buffers,
            observation_space=space,
            action_space=spaces.Discrete(2),
            data_format=data_format,
        )

    return create


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_each_kind_of_observation(dataset, tmp_path, kind, data_format):
    made, (one, two, three) = dataset(kind, data_format), OBSERVATIONS[kind][2]
    expected = [[(one, 0, 1), (two, 1, 2), (how, three)] for how in ("ended", "cut")]
    for source in (made, "walk-v0", tmp_path / "walk-v0", tmp_path / "walk-v0/data"):
        assert episodes(rltab.read_log(source)) == expected
    assert episodes(rltab.read_log(made.filter_episodes(lambda e: e.id == 1))) == expected[1:]


def test_part_of_an_observation_as_the_state(dataset):
    assert list(rltab.read_log(dataset("dict"), state="observation[room]").state_labels) == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"rewards": [1.0, np.nan]}, "'reward', row 1: the reward is missing"),
        ({"terminations": [True, False]}, "'terminated', row 0: the flag is set"),
        ({"actions": np.array([0, 1, 1])}, "differ in length"),
    ],
)
def test_episodes_are_checked(dataset, changes, expected):
    with pytest.raises(rltab.InputError, match=expected):
        rltab.read_log(dataset("discrete", **changes))


def test_minari_reads_what_we_write(read, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    log = read("s,a,r,sp,done,pscore / a,x,1,b,0,0.5 / b,y,2,,1,0.25 / b,x,3,a,0,1")
    write_log(log, tmp_path / "visits-v1", format="minari")
    loaded = minari.load_dataset("visits-v1")
    ended, cut = loaded.iterate_episodes()
    assert (loaded.total_steps, loaded.observation_space.n) == (3, 3)
    assert (ended.observations.tolist(), cut.observations.tolist()) == ([0, 1, 2], [1, 0])
    assert (ended.terminations.tolist(), cut.truncations.tolist()) == ([False, True], [True])
    assert (ended.rewards.tolist(), ended.infos["propensity"].tolist()) == ([1, 2], [0.5, 0.25])


@pytest.fixture
def visits(read, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))
    return read("episode,s,a,r,sp,done,pscore / 7,a,x,1,b,0,0.5 / 7,b,y,2,a,1,0.25")


@pytest.mark.filterwarnings("error::UserWarning:minari")
def test_minari_lists_what_we_write_under_its_namespace(visits, tmp_path):
    write_log(visits, tmp_path / "root/clinic/north/visits-v2", format="minari")
    assert list(minari.list_local_datasets()) == ["clinic/north/visits-v2"]
    assert minari.namespace.list_local_namespaces() == ["clinic", "clinic/north"]
    assert minari.load_dataset("clinic/north/visits-v2").id == "clinic/north/visits-v2"
    assert episodes(rltab.read_log("clinic/north/visits-v2")) == episodes(visits)


@pytest.mark.parametrize(
    ("place", "dataset_id", "expected"),
    [
        ("root/visits", None, "write to .*visits-v0"),
        ("root/my visits-v0", None, "write to .*my-visits-v0"),
        ("root/data/visits-v0", None, "none be called data"),
        ("root/visits-v0", "other-v0", "write it there"),
        ("elsewhere", "visits", "like name-v0"),
    ],
)
def test_an_id_that_minari_could_not_list(visits, tmp_path, place, dataset_id, expected):
    with pytest.raises(rltab.InputError, match=expected):
        write_log(visits, tmp_path / place, format="minari", dataset_id=dataset_id)
    assert not (tmp_path / place).exists()


@pytest.mark.parametrize("infos", [{}, {"propensity": [1.0]}, {"propensity": [0.0, 1.0]}])
def test_a_dataset_that_minari_extended(visits, tmp_path, recwarn, infos):
    write_log(visits, tmp_path / "root/visits-v0", format="minari")
    added = minari.data_collector.EpisodeBuffer(
        observations=[1, 0], actions=[0], rewards=[4.0], terminations=[False], truncations=[True],
        infos=infos,
    )  # fmt: skip
    minari.load_dataset("visits-v0").update_dataset_from_buffer([added])
    log = rltab.read_log("visits-v0")
    assert episodes(log) == [*episodes(visits), [("b", "x", 4), ("cut", "a")]]
    assert log.episode_labels.tolist() == [7, 8]
    if infos:
        assert log.propensity.tolist() == [0.5, 0.25, 1]
    else:
        assert log.propensity is None
        assert "no propensities" in str(recwarn.pop(UserWarning).message)
