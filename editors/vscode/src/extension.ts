import * as vscode from "vscode";
import { Debuggee, DEBUG_TYPE } from "./debuggee";
import { Inspector } from "./inspector";
import { showConsoles } from "./terminal";

const configurationProvider: vscode.DebugConfigurationProvider = {
  resolveDebugConfiguration(folder, configuration) {
    if (!configuration.request) {
      return null; // there is no launch.json yet, and VS Code now offers to write one
    }
    const symtrail = vscode.workspace.getConfiguration("symtrail", folder).get<string>("path");
    const cwd = (folder ?? vscode.workspace.workspaceFolders?.[0])?.uri.fsPath;
    return { cwd, symtrail, hasTerminal: true, ...configuration };
  },
};

export function activate(context: vscode.ExtensionContext): void {
  const debuggee = new Debuggee();
  const inspector = new Inspector(vscode.Uri.joinPath(context.extensionUri, "dist"), debuggee);

  context.subscriptions.push(
    vscode.debug.registerDebugConfigurationProvider(DEBUG_TYPE, configurationProvider),
    vscode.debug.registerDebugAdapterTrackerFactory(DEBUG_TYPE, debuggee),
    vscode.window.registerWebviewPanelSerializer(Inspector.VIEW_TYPE, inspector),
    vscode.commands.registerCommand("symtrail.openInspector", () => inspector.open()),
    vscode.commands.registerTextEditorCommand("symtrail.traceFunction", (editor) => {
      void inspector.traceFunction(editor.document.uri.fsPath, editor.selection.active.line + 1);
    }),
    showConsoles(),
  );
}
