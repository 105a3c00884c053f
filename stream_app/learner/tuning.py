"""The learner's fixed choices. All are free of units, so no data needs scaling."""

# Leaf models
RIDGE = 4.0
"""Rows' worth of pull toward the prior slopes: zero at the root."""
CHILD_RIDGE = 12.0
"""Stronger below the root, where the prior is the parent's model."""
SLOW_RIDGE = 0.01
"""Scales the pull toward zero on inputs that change slowly, such as dates."""
LEAST_ECHO = 0.1
"""Assumed of any residuals, since a slow input's next change cannot be seen coming."""
BELIEVED = 1.5
"""The signal-to-noise ratio at which a slow input keeps half of its slope."""
OUTLIER = 1.5
"""A residual past this many typical errors counts for less (Huber's loss)."""
MEMORY_ROWS = 20_000
"""A leaf's moments fade over this many of its rows."""
SPREAD_ROWS = 100
TERM_EVIDENCE = (0.5, 1.5, 4.0)
"""Times ln(inputs), to become a term: if all fit, if there is room, and in another's place."""

# When a leaf works
REFIT_GROWTH = 0.15
ATTEMPT_GROWTH = 0.3
"""A young leaf refits, or attempts a split, when it has grown by this share."""
YOUNG_ROWS = 200
"""An older leaf refits only with its attempts."""
FIRST_ATTEMPT = 0.25
"""A child's first attempt needs this share of a grace period, counting inherited rows."""

# Splits
FIRST_KEYS = 24
LATER_KEYS = 4
"""New E-BST keys per batch."""
COARSE_NODES = 8
FINE_NODES = 24
"""Pruning keeps about this many nodes where cuts are bad, and where they are good."""
PROMISING = 0.6
"""The share of the needed merit at which a cut is tried out."""
TRIAL_ROWS = 512
LEAST_NOISE = 1e-8
LEAST_CLASS_NOISE = 0.003
"""Shares of an output's squared range, so that a leaf that is already right stays whole."""
SPLIT_OUTLIER = 4.0
"""Wider than for fits, so that a few rows on the wrong side of a step can show themselves."""
SLOPE_TOLL = 1.2
"""The merit that each slope of a trial's children is taken to gain by chance."""
TIED = 0.9
"""The share of the needed merit that is enough once the Hoeffding bound is under the threshold."""

# Category effects; variances are shares of the noise's
EFFECT_VARIANCE = 0.05
CLASS_EFFECT_VARIANCE = 0.2
LEAST_EFFECT_VARIANCE = 0.002
"""Keeps an effect able to follow a change."""
BIAS_RATE = 0.005

# The offset
FAST_RATE = 0.2
SLOW_RATE = 0.02
BLEND_ROWS = 32
BLEND_FADE = 0.01
BLEND_EVIDENCE = 6.0
MOST_OFFSET = 8.0
"""In ranges of the output. A sharp boundary between classes takes scores far past 0 and 1."""
OFFSET_SHARE = 0.6
"""How much of the offset effects and class scores take as given. A regression's leaves take none,
so that they hold the true levels."""

# Drift
DRIFT_TOLERANCE = 1.25
DRIFT_ALARM = 80.0
"""In typical errors, summed over the rows whose error exceeded the tolerance."""
DRIFT_CAP = 6.0
"""No single row counts for more typical errors than this."""
TYPICAL_ROWS = 500
WARM_UP_ROWS = 50
FIRST_REVIEW = 192
STREAKY = 0.03
STREAK_ROWS = 4096
"""Past that echo, errors come in streaks, and only a rise that lasts this long is reviewed."""
RECOVERY_ROWS = 1024
UNSETTLED = 1.8
"""The ratio to its calm error above which the whole tree is reviewed every `RECOVERY_ROWS`."""
CALM_RISE = 1.02
"""Each time, so that a stream that has become harder for good is left in peace."""
