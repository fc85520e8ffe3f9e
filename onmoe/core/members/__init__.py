"""The members: unlike learners, each with a seat in the pool.

A member is a part (see `core/parts.py`) that is named in `layout.MEMBERS`. It has

    consult(m, seat)                 writes its opinion of the current row to `m.opinions[seat]`
    learn(m, seat, target, weight)   learns the current row; it may have slept through `consult`

and may declare:

| Name | What it is |
|---|---|
| `HEAD` | The one task that it serves |
| `NEEDS` | `"memory"` or `"experts"`, if a model without them must leave it out |
| `OPINIONS` | Their names, if it has more than one. They take consecutive seats |
| `READS_ORDER` | It assumes that a row follows the last label, so order-blind pools leave it out |
| `COST` | About its microseconds a row, if it may sleep |
| `WEIGHT` | Its first weight in the pool |
| `RETURN_WEIGHT`, `REGION_WEIGHT` | The same when a concept returns, or a region |
| `CLOCK_WEIGHT` | Its first weight in a model with `time`, whose base is the trees |
| `LONG_TERM_WEIGHT` | The same where recent rows do not cover a row, if it remembers all time |
| `SPARSE_WEIGHT` | Its weight there, which is not learned, if the targets that matter are rare |

These kernels are called on every part that has them, after `m` and `seat`:

| Kernel | When |
|---|---|
| `reset_input(row, salt, deviation)` | A row of weights goes to a new input |
| `move_input(slot, shift, stretch)` | A feature's units have moved: old z = shift + stretch * z |
| `move_target(shift, stretch)` | The target's have |
| `learn_region(which, expert, target, weight)` | An expert has won a row |
| `split_region(expert, child, middle, deviation)` | An expert splits along the past view |
"""
