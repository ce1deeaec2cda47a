// Compiles src/ into prebuilt/, the folder that the wheel installs for JupyterLab.
// There is no bundler: every import is a module that JupyterLab itself provides, so the result holds only our code.
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import ts from 'typescript';

const read = path => readFileSync(path, 'utf8');
const json = value => JSON.stringify(value, null, 2) + '\n';
const { name, version, description, license } = JSON.parse(read('package.json'));

const { options, fileNames } = ts.parseJsonConfigFileContent(JSON.parse(read('tsconfig.json')), ts.sys, '.');
const program = ts.createProgram(fileNames, options);
const problems = ts.getPreEmitDiagnostics(program);
if (problems.length) {
  console.error(ts.formatDiagnostics(problems, ts.createCompilerHost(options)));
  process.exit(1);
}

const modules = new Map([['./sidebar.css', `exports.css = ${JSON.stringify(read('src/sidebar.css'))};\n`]]);
program.emit(undefined, (path, code) => modules.set(`./${basename(path, '.js')}`, code));
const required = [...modules.values()].flatMap(code => [...code.matchAll(/require\("([^."][^"]*)"\)/g)]);
const shared = [...new Set(required.map(match => match[1]))].sort();
const definitions = [...modules.keys()].sort().map(id => `"${id}"(exports, require) {\n${modules.get(id)}}`);

const entry = `// Built by labextension/build.mjs. Do not edit.
(${read('container.js').trim()})("${name}", ${JSON.stringify(shared)}, {
${definitions.join(',\n')}
});
`;
const load = `static/remoteEntry.${createHash('sha256').update(entry).digest('hex').slice(0, 16)}.js`;
const jupyterlab = { extension: true, _build: { load, extension: './extension' } };
// JupyterLab checks these against its own versions.
const dependencies = { '@jupyterlab/application': '^4.0.0', '@jupyterlab/notebook': '^4.0.0' };

rmSync('prebuilt', { recursive: true, force: true });
mkdirSync('prebuilt/static', { recursive: true });
writeFileSync(`prebuilt/${load}`, entry);
writeFileSync('prebuilt/package.json', json({ name, version, description, license, dependencies, jupyterlab }));
writeFileSync('prebuilt/install.json', json({ packageManager: 'python', packageName: name }));
