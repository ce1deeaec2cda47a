/** Turns the kernel's replies into elements. Text is only ever set as text. */
import { Clipboard } from '@jupyterlab/apputils';

import type { Action, Message, Row, Section } from './protocol';

type Child = Node | string | null | undefined;
export type Run = (action: Action) => void;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  classes: string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  node.className = classes.replace(/\S+/g, 'jp-Shipenv-$&');
  node.append(...children.filter((child): child is Node | string => Boolean(child)));
  return node;
}

export function button(classes: string, label: string, hint: string, click: () => void): HTMLButtonElement {
  const node = element('button', classes, label);
  node.type = 'button';
  node.title = hint;
  node.dataset.key = label;
  node.onclick = click;
  return node;
}

export function actionButton(classes: string, action: Action, run: Run, isBusy: boolean): HTMLElement {
  const isOff = isBusy || !action.enabled;
  const node = button(classes, action.label, action.hint, () => isOff || run(action));
  node.dataset.key += action.argument;
  node.setAttribute('aria-disabled', String(isOff)); // Unlike `disabled`, this keeps the keyboard's focus.
  return node;
}

export function message({ text, tone }: Message): HTMLElement {
  return element('div', `message ${tone}`, text);
}

export function section({ title, rows }: Section, closed: Set<string>, run: Run, isBusy: boolean): HTMLElement {
  const summary = element('summary', '', title);
  summary.dataset.key = title;
  const list = element('ul', '', ...rows.map(item => row(item, run, isBusy)));
  const node = element('details', 'section', summary, list);
  node.open = !closed.has(title);
  node.ontoggle = () => (node.open ? closed.delete(title) : closed.add(title));
  return node;
}

function row({ label, aside, tone, detail, path, links, actions }: Row, run: Run, isBusy: boolean): HTMLElement {
  const extras = [
    ...(path ? [copyButton(path)] : []),
    ...Object.entries(links ?? {}).flatMap(([text, url]) => link(text, url)),
    ...(actions ?? []).map(action => actionButton('link', action, run, isBusy))
  ];
  const side = aside && element('span', tone ? `state ${tone}` : 'aside', aside);
  return element(
    'li',
    'row',
    label && element('div', 'head', element('span', '', label), side),
    detail && element('div', 'detail', detail),
    extras.length ? element('div', 'extras', ...extras) : null
  );
}

function copyButton(path: string): HTMLElement {
  const node = button('path', path, 'Copy this path', () => {
    Clipboard.copyToSystem(path);
    node.dataset.copied = '';
    setTimeout(() => delete node.dataset.copied, 1500);
  });
  return node;
}

function link(text: string, url: string): HTMLElement[] {
  const node = Object.assign(element('a', 'link', text), { href: url, target: '_blank', rel: 'noopener' });
  node.dataset.key = url;
  return ['http:', 'https:'].includes(node.protocol) ? [node] : [];
}
