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


def on_time(events, lateness):
    """Those of one partition's events that are not late."""
    return [
        event
        for position, event in enumerate(events)
        if event["ts"] >= max(each["ts"] for each in events[: position + 1]) - lateness
    ]


def join(events, window):
    """Each counted impression and click as (ad, kind, time), and the rest by reason."""
    times = defaultdict(list)
    for event in events:
        for kind in [event["type"]] if "type" in event else ["impression", "click"][: 1 + event["click"]]:
            times[kind, event["impression_id"], event.get("ad_id")].append(event["ts"])
    seen = [(*key, run) for key, all_times in times.items() for run in runs(all_times, window)]
    skipped = Counter(duplicate=sum(len(run) - 1 for *_, run in seen))
    impressions = [each[1:] for each in seen if each[0] == "impression"]
    earned = defaultdict(list)
    for _, click_id, click_ad, click_run in (each for each in seen if each[0] == "click"):
        near = [
            (max(run[0] - click_run[-1], click_run[0] - run[-1], 0), run[0], ad)
            for impression_id, ad, run in impressions
            if impression_id == click_id and click_ad in (ad, None)
        ]
        near = [each for each in near if each[0] <= window]
        if len({ad for *_, ad in near}) == 1:
            earned[click_id, *min(near)[1:]].append(click_run[0])
        else:
            skipped["orphan"] += 1
    skipped["duplicate"] += sum(len(clicks) - 1 for clicks in earned.values())
    counted = [(ad, "impression", run[0]) for _, ad, run in impressions]
    return counted + [(ad, "click", min(clicks)) for (*_, ad), clicks in earned.items()], +skipped


def totals(counted):
    kinds = Counter(each[:2] for each in counted)
    return {ad: (kinds[ad, "impression"], kinds[ad, "click"]) for ad, _ in kinds}
