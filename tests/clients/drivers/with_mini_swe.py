from common import LIMIT, MODEL, converse
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models import get_model

config = get_config_from_spec("mini.yaml")
limits = {"step_limit": LIMIT, "max_consecutive_format_errors": LIMIT}
agent = DefaultAgent(
    get_model(f"openai/{MODEL}", config["model"]), LocalEnvironment(), **config["agent"] | limits
)

converse(lambda prompt: agent.run(prompt)["submission"])
