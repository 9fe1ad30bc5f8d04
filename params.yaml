# Settings of `dvc repro`. Each key under read, split and train is a flag of `fraudstream train`.

data: creditcard.csv

read:  # also label, time, amount, id, entity, drop, skip-bad-rows
  encoding: utf-8-sig

split:  # also split: time | stratified
  test-fraction: 0.2
  seed: 0

train:  # also one of policy: f1, min-precision, alert-budget, cards-per-day, review-cost; otherwise best F2
  model: champion
  seed: 0
