"""The prior of the shapes: where their knots and time constants may lie, and what each costs.

A *cost* is minus the log prior odds of a shape, in nats, once its variable is in the model. The
grids and the costs are our own choice. `features` defines the shapes, and `prior` the rest of the
prior.
"""

import math

import numpy as np

#: The shares of a column below its knots. They are closer together in the tails.
KNOT_SHARES = np.array([0.02, 0.05, 0.1, 0.17, 0.25, 0.37, 0.5, 0.63, 0.75, 0.83, 0.9, 0.95, 0.98])
#: The ramps, as pairs of positions among the knots.
RAMPS = np.array([(1, 6), (2, 8), (3, 9), (4, 10), (6, 11), (2, 10), (4, 8)])
#: A knot has at least this many rows on each side, so that no single row can make a bend.
MIN_ROWS_BEYOND_KNOT = 4
#: The values reach at least this many deviations on each side of a hinge. A shorter arm would be
#: a step in disguise, with a slope that ruins any prediction beyond it.
MIN_REACH = 0.25
#: A numeric column with at most this many distinct values may be a code for classes.
MAX_LEVELS = 12
#: The time constants, in rows, of a tank and of the smoothing of a noisy sensor.
TIME_CONSTANTS = {False: (1.5, 4.0, 10.0, 25.0, 60.0), True: (1.0, 3.0, 9.0)}
#: A series must have this many rows, the usual minimum for identifying any dynamics,
MIN_ROWS_FOR_DYNAMICS = 50
#: and be this many time constants long.
ROWS_PER_TIME_CONSTANT = 8
#: A slope may change between any two of this many stretches of a series.
N_STRETCHES = 8

#: The cost in nats of each kind of shape, shared among its variants.
SQUARE_COST = 2.0
LOG_COST = 1.0
LEVELS_COST = 2.0
THRESHOLD_COST = 1.7 + math.log(2 * len(KNOT_SHARES))
STEP_COST = 2.7 + math.log(len(KNOT_SHARES))
RAMP_COST = 2.5 + math.log(len(RAMPS))
PAIR_COST = 3.5
SMOOTH_COST = 3.0
CHANGE_COST = 4.0 + math.log(N_STRETCHES)
CORNER_COST = 8.0
RECORDED_COST = 1.0
IMPUTED_COST = 1.0
#: A designed experiment is run to find curvature and interactions, so they cost this much less.
DESIGN_DISCOUNT = 1.5
#: What a shape costs beyond its kind if its knot or time constant was moved off the grid.
REFINEMENT_COST = 1.0
