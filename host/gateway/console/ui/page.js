// The frame of a page: its title, and on a phone the button for the menu.

/** @import { Children } from "../vendor/page.js" */
import { html, signal } from "../vendor/page.js";
import { Icon } from "./icons.js";

export const isMenuOpen = signal(false);

/** @param {{ title: string, detail?: string, children?: Children }} props */
export const Header = ({ title, detail, children }) =>
  html`<header class="bar">
    <button
      class="plain menu"
      aria-label="Menu"
      aria-expanded=${isMenuOpen.value}
      onClick=${() => (isMenuOpen.value = true)}
    >
      <${Icon} name="menu" />
    </button>
    <div class="grow titles">
      <h1 tabindex="-1">${title}</h1>
      ${detail && html`<p class="quiet">${detail}</p>`}
    </div>
    ${children}
  </header>`;

/** A part of a page, with what it is for and its buttons. @param {{ title: string, about?: Children, buttons?: Children, children?: Children }} props */
export const Section = ({ title, about, buttons, children }) =>
  html`<section class="stack" aria-label=${title}>
    <div class="row">
      <div class="grow heading">
        <h2>${title}</h2>
        ${about && html`<p class="quiet">${about}</p>`}
      </div>
      ${buttons}
    </div>
    ${children}
  </section>`;

/** @param {{ title: string, buttons?: Children, children?: Children }} props */
export const Page = ({ title, buttons, children, ...rest }) =>
  html`<${Header} title=${title}>${buttons}<//>
    <div class="scroller" role="group" aria-label=${title} tabindex="0" ...${rest}>
      <div class="page">${children}</div>
    </div>`;
