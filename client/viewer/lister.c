#include "client/viewer/lister.h"

struct tr_lister {
	const char *const *patterns;
	size_t count;
	tr_lister_callback *callback;
	void *context;
	struct tr_link *link;

	bool connected;
	bool wanted;  /* a listing has yet to begin */
	bool listing; /* a request is unanswered */
	size_t pattern;
	Tracerelay__ListSessions request;
	struct tr_selection selection;
};

static void send_request(struct tr_lister *lister)
{
	Tracerelay__Message message = TR_MESSAGE(LIST_SESSIONS, list_sessions, &lister->request);

	tr_link_send(lister->link, &message);
}

static void ask_for_pattern(struct tr_lister *lister, size_t pattern)
{
	free(lister->request.host);
	lister->pattern = pattern;
	lister->request = tr_selection_request(lister->patterns[pattern]);
	send_request(lister);
}

static void begin_if_due(struct tr_lister *lister)
{
	if (!lister->connected || !lister->wanted || lister->listing)
		return;
	lister->wanted = false;
	lister->listing = true;
	tr_selection_free(&lister->selection);
	ask_for_pattern(lister, 0);
}

static void on_connected(void *context)
{
	struct tr_lister *lister = context;

	lister->connected = true;
	begin_if_due(lister);
}

static void finish(struct tr_lister *lister)
{
	struct tr_selection selection = lister->selection;

	lister->listing = false;
	if (!lister->wanted) {
		lister->selection = (struct tr_selection){ 0 };
		lister->callback(lister->context, &selection, NULL);
	}
	begin_if_due(lister);
}

static bool on_frame(void *context, struct tr_frame *frame, struct tr_error *err)
{
	struct tr_lister *lister = context;
	Tracerelay__Message *page = frame->message;

	if (page->body_case == TRACERELAY__MESSAGE__BODY_WELCOME)
		return true;
	if (page->body_case != TRACERELAY__MESSAGE__BODY_SESSION_LIST || !lister->listing) {
		tr_error_from_message(err, page);
		return false;
	}
	frame->message = NULL;
	if (tr_selection_add_page(&lister->selection, page, &lister->request))
		send_request(lister);
	else if (lister->pattern + 1 < lister->count)
		ask_for_pattern(lister, lister->pattern + 1);
	else
		finish(lister);
	return true;
}

static bool on_down(void *context, const struct tr_error *why)
{
	struct tr_lister *lister = context;

	lister->connected = false;
	lister->wanted |= lister->listing;
	lister->listing = false;
	if (lister->wanted)
		lister->callback(lister->context, NULL, why);
	return true;
}

struct tr_lister *tr_lister_new(const struct tr_relay *relay, struct tr_loop *loop,
				const char *const *patterns, size_t count,
				tr_lister_callback *callback, void *context)
{
	static const struct tr_link_ops ops = { .on_connected = on_connected,
						.on_frame = on_frame,
						.on_down = on_down };
	struct tr_lister *lister = tr_new(struct tr_lister);

	lister->patterns = patterns;
	lister->count = count;
	lister->callback = callback;
	lister->context = context;
	lister->link = tr_link_new(relay, loop, &ops, lister);
	return lister;
}

void tr_lister_free(struct tr_lister *lister)
{
	if (!lister)
		return;
	tr_link_free(lister->link);
	tr_selection_free(&lister->selection);
	free(lister->request.host);
	free(lister);
}

void tr_lister_ask(struct tr_lister *lister)
{
	lister->wanted = true;
	begin_if_due(lister);
}
