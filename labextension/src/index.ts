import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { INotebookTracker } from '@jupyterlab/notebook';
import { LabIcon } from '@jupyterlab/ui-components';

import { hasLostItsState } from './protocol';
import { element } from './render';
import { Sidebar } from './sidebar';
import { css } from './sidebar.css';
import { dropStaleWidgets } from './stale';

const ID = 'shipenv-sidebar';
const COMMANDS = {
  pack: 'Pack the Environment',
  sync: 'Sync the Spark Session',
  stop: 'Stop the Spark Session'
};

// Three containers on a hull.
const icon = new LabIcon({
  name: 'jupyter-shipenv:ship',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" d="M1 15h22l-4 6H4zM4.5 9h7v4.8h-7zM12.7 9h7v4.8h-7zM4.5 3h7v4.8h-7z"/>
  </svg>`
});

function activate(
  app: JupyterFrontEnd,
  tracker: INotebookTracker,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null
): void {
  document.head.append(element('style', '', css));
  const sidebar = new Sidebar(tracker);
  sidebar.id = ID;
  Object.assign(sidebar.title, { icon, caption: 'Shipenv' });
  app.shell.add(sidebar, 'left', { rank: 650 });
  restorer?.add(sidebar, ID);

  for (const [action, label] of Object.entries(COMMANDS)) {
    const command = `shipenv:${action}`;
    app.commands.addCommand(command, {
      label,
      isEnabled: () => Boolean(tracker.currentWidget?.sessionContext.session),
      execute: () => {
        app.shell.activateById(ID);
        return sidebar.run(action);
      }
    });
    palette?.addItem({ command, category: 'Shipenv' });
  }

  tracker.widgetAdded.connect((_, notebook) => {
    void notebook.context.ready.then(() => dropStaleWidgets(notebook));
    notebook.sessionContext.statusChanged.connect((_, status) => {
      if (hasLostItsState(status)) {
        dropStaleWidgets(notebook);
      }
    });
    // Coming back from a terminal, where something may have been installed.
    notebook.node.addEventListener('focusin', event => {
      if (!notebook.node.contains(event.relatedTarget as Node | null)) {
        sidebar.lookSoon();
      }
    });
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'jupyter-shipenv:sidebar',
  description: 'Shows the environment that the active notebook ships to Spark.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette, ILayoutRestorer],
  activate
};

export default plugin;
