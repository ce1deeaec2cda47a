// build.mjs makes a module of the style sheet.
declare module '*.css' {
  export const css: string;
}
