import { Dialog, showDialog } from '@jupyterlab/apputils';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import type { Kernel, KernelMessage } from '@jupyterlab/services';
import { refreshIcon } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import { Activity, ask, hasLostItsState, Message, Reply, View } from './protocol';
import { actionButton, button, element, message, section } from './render';

const SETTLING_MS = 400; // Run All then costs one look, at its end.
const WAITING: Activity = { label: 'Waiting for the kernel', fraction: null, detail: '' };
const NOT_INSTALLED = "This notebook's kernel does not have jupyter-shipenv.\nInstall it there, and refresh.";

/** What is known of one kernel. An action goes on while another notebook is in front. */
interface State {
  view?: View;
  hasAnswered?: boolean;
  isLooking?: boolean;
  isBehind?: boolean;
  activity?: Activity;
  messages: Message[];
}

/**
 * Follows the active notebook. It asks only while it is in sight, and only when something may have changed:
 * polling would keep a hub from ever finding the kernel idle.
 */
export class Sidebar extends Widget {
  private notebook: NotebookPanel | null = null;
  private timer = 0;
  private drawn = '';
  private readonly states = new WeakMap<Kernel.IKernelConnection, State>();
  private readonly closed = new Set<string>();
  private readonly name = element('h2', 'name');
  private readonly buttons = element('div', 'buttons');
  private readonly label = element('span', '');
  private readonly cancel = button('link', 'Cancel', 'Interrupt the kernel', () => void this.kernel?.interrupt());
  private readonly bar = element('progress', '');
  private readonly detail = element('div', 'detail');
  private readonly meter = element('div', 'meter', element('div', 'head', this.label, this.cancel));
  private readonly messages = element('div', '');
  private readonly behind = element('p', 'hint', 'A cell is running. This is the state before it.');
  private readonly body = element('div', 'body');

  constructor(tracker: INotebookTracker) {
    super();
    this.addClass('jp-Shipenv');
    const refresh = button('icon', '', 'Look at every file for changes', () => void this.run('refresh'));
    refresh.setAttribute('aria-label', 'Refresh');
    refresh.append(refreshIcon.element({ tag: 'span' }));
    this.bar.setAttribute('aria-label', 'Progress');
    this.meter.append(this.bar, this.detail);
    this.messages.setAttribute('role', 'status');
    const top = element('div', 'top', this.name, refresh);
    this.node.append(top, this.buttons, this.meter, this.messages, this.behind, this.body);

    tracker.currentChanged.connect((_, notebook) => this.follow(notebook));
    window.addEventListener('focus', () => this.lookSoon());
    this.follow(tracker.currentWidget);
  }

  async run(action: string, argument = ''): Promise<void> {
    const { kernel, state } = this;
    if (!kernel || !state || state.activity) {
      return;
    }
    Object.assign(state, { activity: WAITING, messages: [] });
    this.draw();
    if (!(await this.send(kernel, state, action, argument))) {
      state.messages = [{ text: 'Not done: a cell before it failed.', tone: 'warning' }];
    }
    state.activity = undefined;
    this.draw();
  }

  /** Ask for the view, once things have settled. */
  lookSoon(): void {
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => void this.look(), SETTLING_MS);
  }

  protected onAfterShow(): void {
    this.lookSoon();
  }

  private get kernel(): Kernel.IKernelConnection | undefined {
    return this.notebook?.sessionContext.session?.kernel ?? undefined;
  }

  private get state(): State | undefined {
    const { kernel } = this;
    if (kernel && !this.states.has(kernel)) {
      this.states.set(kernel, { messages: [] });
    }
    return kernel && this.states.get(kernel);
  }

  private follow(notebook: NotebookPanel | null): void {
    this.notebook?.sessionContext.kernelChanged.disconnect(this.reset, this);
    this.notebook?.sessionContext.iopubMessage.disconnect(this.onMessage, this);
    this.notebook?.sessionContext.statusChanged.disconnect(this.onStatus, this);
    this.notebook = notebook;
    notebook?.sessionContext.kernelChanged.connect(this.reset, this);
    notebook?.sessionContext.iopubMessage.connect(this.onMessage, this);
    notebook?.sessionContext.statusChanged.connect(this.onStatus, this);
    this.reset();
  }

  private reset(): void {
    this.draw();
    this.lookSoon();
  }

  private onStatus(_: unknown, status: Kernel.Status): void {
    if (this.kernel && hasLostItsState(status)) {
      this.states.delete(this.kernel);
      this.reset();
    }
  }

  /** A cell has begun. Our own are silent, and send no such message. */
  private onMessage(_: unknown, { header }: KernelMessage.IMessage): void {
    if (header.msg_type === 'execute_input' && this.state) {
      this.state.messages = [];
      this.lookSoon();
    }
  }

  private async look(): Promise<void> {
    const { kernel, state } = this;
    if (!this.isVisible || !kernel || !state) {
      return;
    }
    const isOurTurn = state.isLooking || state.activity;
    state.isBehind = !isOurTurn && kernel.status === 'busy';
    if (isOurTurn || kernel.status !== 'idle') {
      this.draw();
      return this.lookSoon();
    }
    state.isLooking = true;
    if (!(await this.send(kernel, state, 'look', ''))) {
      this.lookSoon();
    }
    state.isLooking = false;
    this.draw();
  }

  private async send(kernel: Kernel.IKernelConnection, state: State, action: string, argument: string) {
    const take = ({ document, ...news }: Reply): void => {
      Object.assign(state, news);
      this.draw();
      if (document) {
        const body = new Widget({ node: element('div', 'log', element('pre', '', document.text)) });
        body.node.tabIndex = 0;
        void showDialog({ title: document.title, body, buttons: [Dialog.okButton({ label: 'Close' })] });
      }
    };
    try {
      // sparkmagic's kernels, whose language has another name, would run the question on the cluster.
      const isPython = (await kernel.info).language_info.name === 'python';
      const wasRun = !isPython || (await ask(kernel, action, argument, take));
      state.hasAnswered ||= wasRun;
      return wasRun;
    } catch (error) {
      state.messages = [{ text: (error as Error).message, tone: 'bad' }];
      return true;
    }
  }

  private draw(): void {
    const { view, activity, messages = [], hasAnswered, isBehind } = this.state ?? {};
    this.name.textContent = this.notebook?.title.label ?? 'Shipenv';
    this.meter.hidden = !activity;
    this.behind.hidden = !(view && isBehind);
    this.cancel.hidden = activity === WAITING; // It would interrupt someone's cell.
    this.label.textContent = activity?.label ?? '';
    this.detail.textContent = activity?.detail ?? '';
    this.bar.value = activity?.fraction ?? 0;

    const hint = !this.kernel ? 'Open a notebook with a Python kernel.' : hasAnswered ? NOT_INSTALLED : WAITING.label;
    const isBusy = Boolean(activity);
    const content = JSON.stringify([view, messages, hint, isBusy]);
    if (content === this.drawn) {
      return;
    }
    this.drawn = content;
    const focused = this.node.querySelector<HTMLElement>(':focus')?.dataset.key;
    const run = ({ action, argument }: { action: string; argument: string }) => void this.run(action, argument);
    this.buttons.replaceChildren(...(view?.actions ?? []).map(item => actionButton('button', item, run, isBusy)));
    this.messages.replaceChildren(...messages.map(message));
    this.body.replaceChildren(
      ...(view?.sections.map(item => section(item, this.closed, run, isBusy)) ?? [element('p', 'hint', hint)])
    );
    if (focused) {
      this.node.querySelector<HTMLElement>(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
    }
  }
}
