from streamward.table import ENTRY_SIZE, Table


def test_an_entry_is_forgotten_when_its_lifetime_is_over():
    table = Table(1 << 20, lifetime=60)
    table.put("usual", 1, now=100)
    table.put("brief", 2, now=100, lifetime=5)
    assert table.items(now=104) == [("usual", 1), ("brief", 2)]
    assert (table.get("usual", now=159), table.get("brief", now=159)) == (1, None)
    assert table.get("usual", now=160) is None


def test_a_full_table_forgets_the_least_recently_used_entry():
    table = Table(2 * (ENTRY_SIZE + 1000))
    table.put("a", 1, size=1000)
    table.put("b", 2, size=1000)
    table.get("a")
    table.put("c", 3, size=1000)
    assert dict(table.items()) == {"a": 1, "c": 3}


def test_a_value_larger_than_the_table_is_not_kept_and_leaves_no_stale_one():
    table = Table(10_000)
    table.put("a", "old")
    table.put("b", "other")
    table.put("a", "new", size=10_000)
    assert table.items() == [("b", "other")]
