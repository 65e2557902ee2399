"""Fine-tuning a model folder on a user's text: the paper's hyper-specialisation (section 3.2.3).

`request` reads the text and `training_data` makes pairs of subwords of it. `training` has the
paper's plain SGD, and the default training, which finds its own learning rate and uses `replay`
data to guard against forgetting. `run` puts them together, and keeps the old weights unless the new
ones are better.
"""
