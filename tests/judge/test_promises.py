import pytest

from judge.trial import Trial

BATCH = 250


@pytest.mark.parametrize("first_seed", range(0, 1000, BATCH))
def test_no_sequence_of_faults_breaks_a_promise(first_seed):
    trials = map(Trial, range(first_seed, first_seed + BATCH))
    wrong = {trial.case.seed: trial.wrong.args for trial in trials if trial.wrong}
    assert not wrong, "to see one: PYTHONPATH=tests python -m judge --show SEED"
