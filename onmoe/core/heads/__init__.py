"""What differs between tasks. Kernels reach the model's head as `m.head`.

A head is a part (see `core/parts.py`) that has these kernels:

| Kernel | Gives |
|---|---|
| `outputs` | How many numbers an opinion has |
| `link`, `link_each` | An opinion from raw scores: jointly, or from one score against the rest |
| `first_score` | The best score of one output without any input |
| `loss`, `surprise`, `descent`, `derivatives` | The loss of an opinion, and its gradient |
| `tally` | A target added to an opinion, as a vote |
| `restate`, `observe`, `standardise` | A target in the units that members learn |
| `cast`, `combine`, `slopes`, `blend` | How opinions are pooled |
| `signal`, `expected`, `as_input`, `trace`, `agreement` | A target as one number, for histories |
| `answer` | The prediction, in the user's units |
"""
