"""Every profile, by the name of its model."""

from tests.support.profiles import claude, open_models, openai, reasoners

PROFILES = {
    "claude": claude.Searching(),
    "claude-open-search": claude.OpenSearch(),
    "claude-script": claude.Script(),
    "claude-browser": claude.Browser(),
    "openai": openai.OpenAI(),
    "openai-program": openai.Program(),
    "openai-computer": openai.Computer(),
    "deepseek": reasoners.DeepSeek(),
    "openrouter": reasoners.OpenRouter(),
    "mistral": open_models.Mistral(),
    "qwen": open_models.Qwen(),
}
