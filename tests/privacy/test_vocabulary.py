import subprocess
import sys

ASKS = """
import sys
from tracemine.privacy import vocabulary

assert vocabulary.is_given("maria") and vocabulary.is_place("ohio") and "faker.factory" not in sys.modules
import faker
from faker import Faker

assert Faker("de_DE").name() and faker.VERSION and not hasattr(faker, "nothing")
"""


def test_the_lists_load_without_the_rest_of_faker_which_still_works_for_the_caller():
    subprocess.run([sys.executable, "-c", ASKS], check=True)
