from tests.running.test_compose import empty_database

__all__ = ["empty_database"]
