"""Learners, by the name that a YAML file gives as `learner`."""

from sd_cql.utils.registry import Registry

REGISTRY = Registry(
    "learner",
    "learners.base:Learner",
    sd_cql="learners.sd_cql:SdCqlLearner",
    relational="learners.relational:RelationalLearner",
    bc_t="learners.bc:BCLearner",
    bc_best="learners.bc:BestBCLearner",
    updet="learners.updet:UpdetLearner",
    odis="learners.odis:OdisLearner",
    stairs="learners.stairs:StairsLearner",
    cfcql="learners.cfcql:CfcqlLearner",
    hissd="learners.hissd:HissdLearner",
    omiga="learners.omiga:OmigaLearner",
    mappo="learners.mappo:MappoLearner",
    world_model="learners.world_model:WorldModelLearner",
    qmix="learners.qmix:QmixLearner",
    step_bc="learners.step_bc:StepBCLearner",
    hindsight_q="learners.hindsight_q:HindsightLearner",
    wsac_n="learners.wsac_n:WsacLearner",
)
