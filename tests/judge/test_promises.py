import pytest

from judge.trial import Trial

BATCH = 250


@pytest.mark.parametrize("first_seed", range(0, 1000, BATCH))
def test_no_sequence_of_faults_breaks_a_promise(first_seed):
    trials = map(Trial, range(first_seed, first_seed + BATCH))
    wrong = {trial.case.seed: trial.wrong.args for trial in trials if trial.wrong}
    assert not wrong, "to see one: PYTHONPATH=tests python -m judge --show SEED"


RARE = {
    "a cut as the second choice opens": 1097525,
    "a call straight after a bold label": 1054452,
    "a racer that stalls after its rival has failed": 1099057,
}


@pytest.mark.parametrize("seed", RARE.values(), ids=RARE)
def test_rare_cases_keep_the_promises(seed):
    assert not Trial(seed).wrong
