// A Module Federation container, which is how JupyterLab loads a prebuilt extension.
function register(name, sharedNames, definitions) {
  const loaded = new Map();
  let shareScope;

  function require(id) {
    if (!loaded.has(id)) {
      loaded.set(id, {});
      definitions[id](loaded.get(id), require);
    }
    return loaded.get(id);
  }

  async function borrow(id) {
    // Other extensions may offer copies. Tokens and classes must be those that the application uses.
    const versions = Object.values(shareScope[id]);
    const factory = await (versions.find(version => version.loaded) ?? versions[0]).get();
    loaded.set(id, factory());
  }

  (window._JUPYTERLAB ??= {})[name] = {
    init(scope) {
      shareScope = scope;
    },
    async get() {
      await Promise.all(sharedNames.map(borrow));
      return () => require('./index');
    }
  };
}
