"""What a person does on the page, and what the tests put in the memory for them to find."""

from contextlib import contextmanager

from playwright.sync_api import expect

from armrag import Problem, Review
from armrag.core.query import Query
from armrag.learning.review import new_id


class Part:
    """Some part of a tab. Whatever it lacks is its locator's."""

    def __init__(self, locator):
        self.it = locator

    def __getattr__(self, name):
        return getattr(self.it, name)

    def button(self, name):
        return self.it.get_by_role("button", name=name, exact=True)

    def press(self, *names):
        for name in names:
            self.button(name).first.click()

    def field(self, name):
        return self.it.get_by_role("textbox", name=name, exact=True)

    def shows(self, *texts):
        """As it is drawn, in its own case: Review's heading always says "corrected."."""
        for text in texts:
            expect(self.it).to_contain_text(text, use_inner_text=True)

    def card(self, text):
        cards = self.it.locator("article")
        return Part(cards.filter(has=self.it.page.get_by_role("heading", name=text, level=2)))

    def correct(self, text):
        self.press("Correct")
        self.field("The right reply").fill(text)
        self.press("Save")

    def edit(self, text, field="Reply"):
        self.press("Edit")
        self.field(field).fill(text)
        self.press("Save")


class Tab(Part):
    def __init__(self, page):
        super().__init__(page.locator("body"))
        self.page, self.keyboard = page, page.keyboard
        self.questions = page.locator("article > .headline h2")

    def go(self, section):
        self.page.get_by_role("navigation").get_by_role("link", name=section).click()
        expect(self.page).to_have_title(f"{'Start' if section == 'Set up' else section} · armrag")

    def ask(self, question):
        self.field("Question").fill(question)
        self.press("Ask")
        return self.card("Answer")

    def search(self, text):
        self.page.get_by_role("searchbox").fill(text)
        self.press("Search")

    def sign_in(self, token):
        self.page.get_by_label("Token").fill(token)
        self.press("Sign in")

    def choose(self, collection):
        self.page.get_by_role("combobox", name="Collection").select_option(collection)

    def upload(self, label, **texts):
        """Each keyword is a file's name, with _ for its dot."""
        files = [
            {"name": name.replace("_", "."), "mimeType": "text/plain", "buffer": text.encode()}
            for name, text in texts.items()
        ]
        self.page.get_by_label(label).set_input_files(files)

    @contextmanager
    def slow(self, path):
        """The first request to a path is carried out, but not answered until the block ends.

        It gives a function that waits for that request.
        """
        held = []

        def hold(route):
            held.append((route, route.fetch()))

        def arrival():
            while not held:
                self.page.evaluate("new Promise(requestAnimationFrame)")

        self.page.route(lambda url: path in url, hold, times=1)
        yield arrival
        arrival()
        held[0][0].fulfill(response=held[0][1])


def hold(memory, question, reply="Wrong.", arm="memory", **more):
    return Review(memory).hold(new_id(), arm, Query(Problem(question)), reply, **more)


def in_use(memory):
    return sorted(entry.body for entry in memory.entries() if entry.status == "active")


def waiting(memory):
    return sorted(each.question for each in Review(memory).waiting(1000))
