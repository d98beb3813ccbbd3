"""A stock Firefox, driven by Selenium. Playwright can drive only a build of its own."""

from contextlib import contextmanager

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException, TimeoutException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from deploy.verify.commands import Failed, require, tool

PATIENCE = 180  # seconds; a first run compiles


@contextmanager
def firefox(downloads):
    """A `Tab`. An error in a script fails the check."""
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.enable_bidi = True
    options.set_preference("browser.download.folderList", 2)  # the folder below
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    with webdriver.Firefox(options, webdriver.FirefoxService(tool("geckodriver"))) as driver:
        errors = []
        driver.script.add_javascript_error_handler(errors.append)
        try:
            yield Tab(driver, downloads)
        finally:
            require(not errors, f"a script failed: {errors}")


class Tab:
    """Each method waits for what it needs."""

    def __init__(self, driver, downloads):
        self.driver, self._downloads = driver, downloads

    def until(self, condition, what):
        wait = WebDriverWait(self.driver, PATIENCE, 0.1, [StaleElementReferenceException])
        try:
            return wait.until(lambda _: condition())
        except TimeoutException:
            text = self.driver.find_element(By.TAG_NAME, "body").text[:2000]
            raise Failed(f"gave up waiting for {what}; the page says:\n{text}") from None

    def find(self, selector, text=""):
        """The first element that is displayed, and holds the text."""

        def first():
            found = self.driver.find_elements(By.CSS_SELECTOR, selector)
            return next((x for x in found if text in x.text and x.is_displayed()), None)

        return self.until(first, f"{selector} with {text!r}")

    def control(self, label):
        return self.driver.find_element(By.ID, self.find("label", label).get_attribute("for"))

    def select(self, label, text):
        Select(self.control(label)).select_by_visible_text(text)

    def choose(self, zone, *files):
        """Presses the zone's button, and gives the files in place of the system's dialog."""
        zone = self.find(".drop", zone)
        chooser = zone.find_element(By.CSS_SELECTOR, "input[type=file]")
        self.driver.execute_script("arguments[0].onclick = () => false", chooser)
        zone.find_element(By.XPATH, ".//button[starts-with(., 'Choose')]").click()
        self.driver.execute_script("arguments[0].value = ''", chooser)  # or the driver adds to it
        chooser.send_keys("\n".join(map(str, files)))

    def save(self, button, name):
        self.find("button", button).click()
        file = self._downloads / name
        self.until(lambda: file.exists() and file.stat().st_size, f"{name} to be saved")
        return file

    def resize(self, width, height):
        context = self.driver.current_window_handle
        self.driver.browsing_context.set_viewport(
            context=context, viewport={"width": width, "height": height}
        )

    def require_in_view(self, selector):
        """More than half of it, or of the screen, on a page that does not scroll sideways."""
        script = """const { top, bottom, height } = arguments[0].getBoundingClientRect();
            const seen = Math.min(bottom, innerHeight) - Math.max(top, 0);
            const fits = document.documentElement.scrollWidth <= innerWidth;
            return fits && seen > Math.min(height, innerHeight) / 2;"""
        element = self.find(selector)
        self.until(lambda: self.driver.execute_script(script, element), f"{selector} to be in view")
