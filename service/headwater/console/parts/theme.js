// The theme follows the system's until the user chooses one. The API reference shares it.

const systemDark = matchMedia("(prefers-color-scheme: dark)");

export const isDark = () =>
  (localStorage.getItem("headwater-theme") ?? (systemDark.matches ? "dark" : "light")) === "dark";

export function switchTheme() {
  localStorage.setItem("headwater-theme", isDark() ? "light" : "dark");
  apply();
}

function apply() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  document.documentElement.classList.toggle("dark-mode", isDark()); // Swagger UI's name for it
}

systemDark.addEventListener("change", apply);
apply();
