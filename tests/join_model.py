"""The join's rules, written out the slow and obvious way over all events at once."""

from collections import Counter, defaultdict


def runs(times, window):
    """Times, grouped wherever one follows another within the window."""
    groups = []
    for time in sorted(times):
        if groups and time - groups[-1][-1] <= window:
            groups[-1].append(time)
        else:
            groups.append([time])
    return groups


def impression_of(click_ad, click_run, impressions, window):
    """`impressions` are pairs of ad and run. Also says whether the impression lies beyond the window."""
    own = [
        (max(run[0] - click_run[-1], click_run[0] - run[-1], 0), run[0], ad)
        for ad, run in impressions
        if click_ad in (ad, None)
    ]
    near = [each for each in own if each[0] <= window]
    candidates = near or [each for each in own if each[1] > click_run[-1]]
    return min(candidates)[1:] if len({ad for *_, ad in candidates}) == 1 else None, not near


def join_one_id(times, window, require_impression):
    """`times` lists the id's events by kind and ad."""
    seen = [(kind, ad, run) for (kind, ad), all_times in times.items() for run in runs(all_times, window)]
    impressions = [(ad, run) for kind, ad, run in seen if kind == "impression"]
    if any(len(run) >= 50 for _, run in impressions):
        counted = [(ad, kind, time) for kind, ad, run in seen for time in run if ad]
        return counted, Counter(orphan=len(times.get(("click", None), ())))

    counted = [(ad, "impression", run[0]) for ad, run in impressions]
    tallies, earned = Counter(duplicate=sum(len(run) - 1 for *_, run in seen)), defaultdict(list)
    clicks = [(*impression_of(ad, run, impressions, window), ad, run) for kind, ad, run in seen if kind == "click"]
    for impression, is_guess, ad, run in sorted(
        clicks, key=lambda click: (click[1], click[3][0], click[2] is not None)
    ):
        if impression and not (is_guess and impression in earned):
            earned[impression].append(run[0])
        elif ad is None or require_impression:
            tallies["orphan"] += 1
        else:
            tallies["unmatched"] += 1
            counted.append((ad, "click", run[0]))
    tallies["duplicate"] += sum(len(clicks) - 1 for clicks in earned.values())
    return counted + [(ad, "click", min(clicks)) for (_, ad), clicks in earned.items()], tallies


def separated(events):
    """An impression that says it was clicked is an impression and a click."""
    return [
        event | {"type": kind}
        for event in events
        for kind in ([event["type"]] if "type" in event else ["impression", "click"][: 1 + event["click"]])
    ]


def join(events, window, require_impression=False):
    """Each counted impression and click as (ad, kind, time), and the tallies by reason."""
    by_id = defaultdict(lambda: defaultdict(list))
    for event in separated(events):
        by_id[event["impression_id"]][event["type"], event.get("ad_id")].append(event["ts"])
    results = [join_one_id(times, window, require_impression) for times in by_id.values()]
    return [each for counted, _ in results for each in counted], sum((tallies for _, tallies in results), Counter())


def totals(counted):
    kinds = Counter(each[:2] for each in counted)
    return {ad: (kinds[ad, "impression"], kinds[ad, "click"]) for ad, _ in kinds}
