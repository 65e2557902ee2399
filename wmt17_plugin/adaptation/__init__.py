"""Fine-tuning a model folder on a user's text: the paper's hyper-specialisation (section 3.2.3).

`request` reads the text, and `training_data` makes pairs of subwords of it. `training` has the
paper's plain SGD. `guarded` has the default training, which finds its own learning rate and guards
against forgetting. `run` puts them together, and keeps the old weights if the new are no better.
"""
