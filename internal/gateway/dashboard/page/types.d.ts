// The answers of the verbs in internal/gateway/admin, as far as the page reads them.

interface Label { integrity: string; confidentiality: string }

interface TeamSummary {
	team_id: string; name: string; description?: string; state: string; depth: number;
	elapsed_secs: number; teammates: number; working: number; tokens_used: number; cost: number;
	cost_incomplete?: boolean;
	run_id?: string; run_status?: string;
}

interface Pending {
	run_id: string; team_id: string; objective: string; task_id?: string;
	tasks: { id: string; member?: string; task: string; context?: string; check?: string; depends_on?: string[] }[];
}

interface Overview {
	revision: number; mode: string; notes?: string[];
	queued: number; slots: number; max_parallel: number; sandboxes: number; max_sandboxes: number;
	teams: (TeamSummary & { lead: string })[];
	pending: Pending[];
	models: { model: string; parallel: number; busy: number; waiting: number }[];
}

interface GPUs {
	gpus: { name: string; percent: number | null; used_mib: number | null; total_mib: number | null }[] | null;
	problem?: string;
}

interface Member {
	name: string; status: string; detail?: string; reason?: string; backlog?: number; team?: string;
	persona: string; model: string; agent?: string; mode: string; label: Label; operations?: string[];
	iterations: number; tokens_used: number; tokens_estimated?: boolean; cost: number;
	limits: { memory_bytes?: number; cpus?: number };
}

interface Span { kind: string; from: number; to: number }

interface Lane {
	id: { member: number; number: number }; teammate: string; removed?: boolean;
	job?: string; state: string; reason?: string; spans?: Span[];
}

interface Verdict {
	status?: string; command: string; exit_code: number; output: string; tries: number; baseline?: string;
	note?: string; protected_changed?: string[];
}

interface Task {
	id: string; member: string; task: string; depends_on?: string[]; status: string; detail?: string;
	waiting_for?: string; output: string; reason?: string; label: Label; check?: Verdict;
	has_patch?: boolean; merged: boolean; files_changed?: number; tokens_used: number; cost: number;
	elapsed_secs: number;
}

interface TaskRow extends Task { candidates: number; conflicts?: string[]; ended_at?: string }

interface AttemptDetail {
	target: Teammate; state: string; ending?: string; model?: string; agent?: string;
	candidate?: number; passed_over?: boolean;
	has_patch?: boolean; tokens_used: number; cost: number; steps?: { kind: string; reason?: string }[];
	check?: Verdict;
}

interface TaskDetail extends Task { context?: string; released?: boolean; attempts: AttemptDetail[] }

interface Run {
	run_id: string; team_id: string; status: string; output: string; error?: string; notes?: string[];
	label: Label; released?: boolean; detail?: string; check?: Verdict; files_changed?: number; tasks: Task[];
	tokens_used: number; cost: number; cost_incomplete?: boolean; elapsed_secs: number;
}

interface RunDetail extends Run {
	objective?: string; check_command?: string; gated?: boolean; merges?: boolean; carried_on?: string;
	tasks: TaskRow[]; changes?: boolean; cursor?: unknown;
}

interface RunBrief {
	run_id: string; team_id: string; status: string; objective?: string; tasks: number; completed: number;
	failed: number;
}

interface Question { teammate: string; question: string; team_id: string; task?: string; asker: Teammate }

/** Without a run, its target is a teammate's attempt. */
interface Notice {
	key: string; kind: string; target: Teammate; team_name: string; at: string; label: Label; why?: string;
	run?: RunBrief;
}

interface Attention { questions: Question[]; notices: Notice[]; unlisted: number; runs: RunBrief[] }

interface Entry { key: string; seq: number; size: number; author: string; label: Label; released?: boolean }

interface TeamDetail extends TeamSummary {
	at: string; members: Member[]; ids: Record<string, number>; blackboard_entries: number;
	budget: { max_tokens: number; max_cost?: number; timeout_secs: number; max_agents: number };
	usage: Record<string, { memory_bytes: number; cpu_secs: number }>;
	entries: Entry[]; timeline: Lane[]; attempts: number;
	runs: { run_id: string; status: string }[]; removed: Teammate[];
}

interface Inspection {
	result: { attempt: number; status: string; reason?: string; output: string;
		error?: string; stderr?: string; label: Label; released?: boolean; check?: Verdict };
	entry: Entry & { value: string };
	run: Run;
}

interface Message {
	role?: string; content: string; reasoning_content?: string; tool_call_id?: string;
	tool_calls?: { id?: string; function: { name: string; arguments: string } }[];
}

interface Turn { model: string; sent?: Message[]; reply?: Message;
	usage: { total_tokens: number }; cost?: number; latency_ms: number; error?: string }

interface Transcript { attempt: number; ended: boolean; ending?: string; turns: Turn[] | null }

interface MemberPatch { attempt: number; name: string; job?: string }

interface FileChange {
	path: string; from?: string; status: string; added: number; removed: number; binary?: boolean;
	old_mode?: string; new_mode?: string; hunks: string;
}

interface Change { files: FileChange[]; label: Label; notes?: string[]; command: string }

interface Answers {
	login: string; logout: boolean; gpus: GPUs; overview: Overview; "team-detail": TeamDetail;
	inspect: Inspection; transcript: Transcript; change: Change; patches: MemberPatch[] | null;
	signal: unknown; stop: unknown; decide: unknown; release: unknown; dismiss: unknown; steer: object; retry: string;
	attention: Attention; "run-detail": RunDetail; "task-detail": TaskDetail;
}

/** Names a teammate to the daemon. Its name alone may since have been given to another. */
interface Teammate { team: string; teammate: string; teammate_id: number; attempt?: number }

/** What the page knows of the team on show. cpus is each teammate's use between the last two looks. */
interface Shown { team: TeamDetail; run?: RunDetail; cpus: Map<string, number> }

/** Something that needs the operator. */
interface Need { team: string; kind: string }

type Child = Node | string | number | false | null | undefined | Child[];
