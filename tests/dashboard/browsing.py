"""A browser without scripts, on Django's test client: it fills in the forms that a page really has."""

import re
from copy import deepcopy
from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

from django.test import Client

from tests.dashboard.reading import body


@dataclass
class Form:
    page: str
    action: str
    values: dict = field(default_factory=dict)  # a list for each name
    buttons: dict = field(default_factory=dict)  # by their words, what each adds


class _FormReader(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.page = page
        self.forms = []
        self.inside = {}  # the attributes of each tag that is open

    def handle_starttag(self, tag, attributes):
        attributes = self.inside[tag] = dict(attributes)
        if tag == "form":
            self.forms.append(Form(self.page, urljoin(self.page, attributes.get("action", ""))))
        elif tag == "input" and attributes.get("type") != "file":
            is_tick = attributes.get("type") == "checkbox"
            if "checked" in attributes or not is_tick:
                value = attributes.get("value", "on" if is_tick else "")
                self.forms[-1].values.setdefault(attributes["name"], []).append(value)
        elif tag == "option" and "select" in self.inside:
            name = self.inside["select"]["name"]
            if "selected" in attributes or name not in self.forms[-1].values:
                self.forms[-1].values[name] = [attributes.get("value")]

    def handle_endtag(self, tag):
        self.inside.pop(tag, None)

    def handle_data(self, text):
        if "textarea" in self.inside:
            self.forms[-1].values[self.inside["textarea"]["name"]] = [text.removeprefix("\n")]
        elif "button" in self.inside and "form" in self.inside:
            button = self.inside["button"]
            self.forms[-1].buttons[text.strip()] = (
                {button["name"]: [button.get("value", "")]} if "name" in button else {}
            )


def address_of(response):
    """What the address bar shows."""
    return response.wsgi_request.get_full_path()


def form_on(response, button, /, **typed):
    """The form that has this button, as it would be sent. To type False is to clear a tick."""
    reader = _FormReader(address_of(response))
    reader.feed(body(response))
    having_it = [form for form in reader.forms if button in form.buttons]
    assert having_it, f"{address_of(response)} has no button {button}"
    form = having_it[0]
    form.values |= form.buttons[button]
    for name, value in typed.items():
        if value is False:
            del form.values[name]
        else:
            form.values[name] = value if isinstance(value, list) else [str(value)]
    return form


def faults_in(response):
    """The message beside each field, by the field's name."""
    return dict(re.findall(r'<p class="fault" id="(?:id_|view-as-)(\w+)_error"[^>]*>([^<]+)', body(response)))


class Browser(Client):
    def __init__(self):
        super().__init__(enforce_csrf_checks=True)

    def send(self, form, *, follow=True):
        address = urlsplit(form.action)._replace(fragment="").geturl()
        return self.post(address, form.values, follow=follow, headers={"Referer": f"http://testserver{form.page}"})

    def press(self, button, page, /, **typed):
        """`page` is an address to open, or a response that is already open."""
        return self.send(form_on(self.get(page) if isinstance(page, str) else page, button, **typed))

    def send_and_lose_the_answer(self, form):
        cookies = deepcopy(self.cookies)
        self.send(form, follow=False)
        self.cookies = cookies

    def sign_in(self, username="ada", password="correct horse"):
        return self.press("Sign in", "/sign-in/", username=username, password=password)
