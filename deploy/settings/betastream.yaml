# The settings of the Compose stack. config/betastream.yaml lists them all.
brokers: [kafka:19092]
topics: [ad-events]
redis: redis://redis:6379/0
store: {password_file: /run/secrets/redis_password}
token_file: /run/secrets/token
# Measures of the simulator's events; see docs/measures.md.
measures:
  conversions: {kind: count, event: conversion, field: conversions, per: click}
  dwell: {kind: duration, event: click, field: dwell_seconds}
  cost: {kind: value, event: impression, field: cost_cents}
