import type { NotebookPanel } from '@jupyterlab/notebook';
import type { CodeCellModel } from '@jupyterlab/cells';

const WIDGET = 'application/vnd.jupyter.widget-view+json';

/**
 * A panel whose kernel died in the middle of its work, or that was saved then, still names its widget.
 * Without that, the HTML beside it is shown in place of "Error displaying widget".
 */
export function dropStaleWidgets(notebook: NotebookPanel): void {
  for (const cell of notebook.model?.cells ?? []) {
    const outputs = cell.type === 'code' ? (cell as CodeCellModel).outputs : undefined;
    outputs?.toJSON().forEach((output, index) => {
      const { [WIDGET]: widget, ...data } = outputs.get(index).data;
      if (widget && 'shipenv' in outputs.get(index).metadata) {
        outputs.set(index, { ...output, data } as typeof output);
      }
    });
  }
}
