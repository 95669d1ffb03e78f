"""The job-search scenario of metaintro-chat."""

from sweep.scenarios.metaintro_chat.scenario import JobSearch

SCENARIO = JobSearch
