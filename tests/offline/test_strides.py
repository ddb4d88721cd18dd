import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

from dicewatch.events.columns import Ragged
from dicewatch.offline.strides import counter_for

START, TRANSITION = [0.95, 0.05], [[0.9, 0.1], [0.03, 0.97]]
RATIOS = [[1] * 6, [0.6] * 5 + [3]]
MODELS = {
    "usual": (START, TRANSITION, RATIOS),
    "always starts loaded": ([0, 1], TRANSITION, RATIOS),
    "extreme factors": (START, [[1, 2e-12], [2e-12, 1]], [[1] * 6, [2e-12] * 5 + [5e11]]),
    "three states": ([0.5, 0.3, 0.2], np.eye(3) * 0.7 + 0.1, [[1, 1, 1], [2, 0.5, 0.5], [0.1, 1, 1.9]]),
    "a transition ruled out": (START, [[0.9, 0.1], [0, 1]], RATIOS),
    "a face ruled out": (START, TRANSITION, [[1] * 6, [0] * 3 + [2] * 3]),
    "many faces": (START, TRANSITION, [[1] * 20, [0.5, 1.5] * 10]),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_strides_count_what_hmmlearn_does(model):
    start, transition, ratios = (np.array(table, float) for table in model)
    n_faces, random = ratios.shape[1], np.random.default_rng(1)
    rolls = [random.integers(n_faces, size=length) for length in [*range(1, 12), 30_001]]
    rolls.append(np.repeat([n_faces - 1, 0, n_faces - 1], 5000))
    visits = Ragged.of_bytes([bytes(faces.tolist()) for faces in rolls])
    logs, counts = counter_for(start, transition, ratios)(visits)

    peer = CategoricalHMM(len(start), n_features=n_faces, params="t")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = start, transition, ratios
    for faces, log, count in zip(rolls, logs, counts, strict=True):
        statistics, expected = peer._do_estep(faces[:, None], None)  # `fit` would refuse ratios
        assert log == pytest.approx(expected, rel=1e-9, abs=1e-9)
        np.testing.assert_allclose(count, statistics["trans"], rtol=1e-5, atol=1e-9)
