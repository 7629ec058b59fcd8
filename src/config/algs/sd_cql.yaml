# SD-CQL with the paper's Tables 6 and 7. docs/sd-cql.md explains each departure.
lr: 0.005
lr_schedule: inverse_sqrt
update_unit: round

learner: sd_cql
agent: sd_cql
mixer: attention
