"""Group ids in the spellings that exports produce."""

import random

from textlathe.data.auxiliary.groups import assign_group_ids


def test_spellings_of_an_id_share_a_group():
    rng = random.Random(0)
    formatters = [int, float, str, "{}.0".format, " {} ".format, "{:05}".format, "{},00".format]
    numbers = [rng.randrange(40) * 10 for _ in range(500)]
    group_ids = assign_group_ids([rng.choice(formatters)(number) for number in numbers])
    assert group_ids.tolist() == assign_group_ids(numbers).tolist()
    assert len(set(group_ids)) == len(set(numbers))


def test_codes_ignore_case_and_padding():
    cells = [" C17 ", "c17", "C170", "17", "1.7", 10**16, 1e16]
    assert assign_group_ids(cells).tolist() == [0, 0, 1, 2, 3, 4, 4]


def test_each_missing_value_is_its_own_group():
    cells = ["", "", None, float("nan"), "NULL", "NULL", "NA", "NA"]
    assert assign_group_ids(cells).tolist() == list(range(len(cells)))


def test_na_is_a_group_among_other_codes():
    assert assign_group_ids(["NA", "EU", "NA"]).tolist() == [0, 1, 0]
