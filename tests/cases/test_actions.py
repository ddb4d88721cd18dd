from dicewatch.cases.actions import Action, cases_of


def did(action, alert, user="ana", also=(), outcome=None):
    time = "2027-01-02T16:20:00.000Z"
    return Action(
        id="",
        time=time,
        user=user,
        action=action,
        outcome=outcome,
        gambler_id="g",
        case=alert,
        alert=alert,
        also=[*also],
    )


def standing(alerts, *actions):
    return [
        (it.state, it.taken_by, it.outcome, it.alerts, it.unacknowledged)
        for it in cases_of("g", alerts, actions)
    ]


def test_a_further_alert_joins_the_open_case_and_still_waits_to_be_seen():
    assert standing("ab") == [("new", None, None, ["a", "b"], ["a", "b"])]
    assert standing("ab", did("acknowledge", "a")) == [("acknowledged", "ana", None, ["a", "b"], ["b"])]


def test_an_alert_that_a_close_did_not_cover_begins_a_new_case():
    assert standing("abc", did("close", "a", also="b", outcome="unfounded")) == [
        ("closed", None, "unfounded", ["a", "b"], []),
        ("new", None, None, ["c"], ["c"]),
    ]


def test_a_note_takes_nothing_and_reopening_takes_the_case():
    assert standing("a", did("note", "a")) == [("new", None, None, ["a"], ["a"])]
    closed = did("close", "a", outcome="confirmed")
    assert standing("ab", closed, did("reopen", "a", "bo")) == [
        ("acknowledged", "bo", None, ["a", "b"], ["b"])
    ]


def test_an_acknowledgement_that_crosses_a_close_is_recorded_and_undoes_nothing():
    [case] = cases_of("g", "a", [did("close", "a", outcome="confirmed"), did("acknowledge", "a", "bo")])
    assert (case.state, case.outcome, [action.user for action in case.actions]) == (
        "closed",
        "confirmed",
        ["ana", "bo"],
    )


def test_an_action_covers_no_alert_after_the_latest_that_its_operator_saw():
    [case] = cases_of("g", "abc", [])
    assert case.covered_by("close", "b") == ["a", "b"]
    assert case.covered_by("close", None) == ["a", "b", "c"]
    assert case.covered_by("note", None) == []
