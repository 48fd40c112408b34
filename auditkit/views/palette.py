"""Every colour, for the light and the dark theme. Figures hold the light ones, which the browser exchanges."""

COLOURS = {
    "paper": ("#f4f5f7", "#0f1319"),
    "card": ("#ffffff", "#181d26"),
    "well": ("#eef0f4", "#222935"),
    "line": ("#dfe3ea", "#2e3644"),
    "faint": ("#98a1b0", "#6a7586"),
    "muted": ("#596375", "#a2adbd"),
    "ink": ("#161c28", "#e9edf3"),
    "accent": ("#1f5fd0", "#7db1ff"),
    "bad": ("#b92d16", "#ff8a70"),
    "warning": ("#8a5a00", "#f0be5a"),
    "good": ("#0a7266", "#56cfbe"),
}
# Okabe and Ito's hues, which colour-blind readers can tell apart; each line also has its own marker.
_SERIES = (
    ("#0072b2", "#5cb8f0"),
    ("#d55e00", "#ff9447"),
    ("#009e73", "#2fd0a3"),
    ("#c2649a", "#eb9fca"),
    ("#c98a00", "#f0d442"),
    ("#56b4e9", "#b5e2fb"),
    ("#6b4fbb", "#ab94f2"),
)
# Lightness runs one way along each scale, so that it reads in grey too. The hues stand apart from skin.
_HARM = (
    ("#f1f1f5", "#272e3a"),
    ("#fbcdd6", "#5d3563"),
    ("#f0789f", "#b23f83"),
    ("#b81c6c", "#f9739b"),
    ("#4f0a52", "#ffd3cf"),
)
_GAIN = (("#8fc1e8", "#2b6399"), ("#14579f", "#86c5ff"))

CARD, WELL, LINE, FAINT, MUTED, INK, ACCENT, BAD = (
    COLOURS[name][0] for name in ("card", "well", "line", "faint", "muted", "ink", "accent", "bad")
)
SERIES = [light for light, _ in _SERIES]
HARM = [light for light, _ in _HARM]
DIVERGING = [_GAIN[1][0], _GAIN[0][0], HARM[0], HARM[2], "#a01463"]
DARK = dict([*COLOURS.values(), *_SERIES, *_HARM, *_GAIN, (DIVERGING[-1], "#ffa3b5")])
