extends: small_wsac_n.yaml
name: sac_n
weight_temperature: 0
