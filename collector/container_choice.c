#include "collector/container_choice.h"

#include "common/base/text.h"

int container_choice_parse(struct arena *arena, const struct yaml *node,
			   struct container_choice *choice, struct error *err)
{
	static const char *const keys[] = { "name", "image", "label", "pod", "namespace", NULL };
	AUTO(buf_free) struct buf labels = { 0 };

	if (yaml_check_keys(node, keys, err) ||
	    yaml_str(yaml_get(node, "name"), &choice->name, err) ||
	    yaml_str(yaml_get(node, "image"), &choice->image, err) ||
	    yaml_str(yaml_get(node, "pod"), &choice->pod, err) ||
	    yaml_str(yaml_get(node, "namespace"), &choice->namespace, err) ||
	    yaml_pairs(yaml_get(node, "label"), &labels, err))
		return -EINVAL;
	choice->labels = strlist_copy(arena, strlist_of(&labels));
	if (node && !choice->name && !choice->image && !choice->pod && !choice->namespace &&
	    !labels.len)
		return yaml_error(node, err,
				  "container: give a name, image, label, pod or namespace");
	return 0;
}

static bool value_matches(const char *glob, const char *value)
{
	return !glob || (value && glob_match(glob, value));
}

bool pairs_match(struct strlist wanted, struct strlist pairs)
{
	STRLIST_EACH(pair, wanted) {
		AUTO(free) char *key = xstrndup(pair, strcspn(pair, "="));

		if (!value_matches(pair + strlen(key) + 1, strlist_value(pairs, key)))
			return false;
	}
	return true;
}

bool container_choice_matches(const struct container_choice *choice,
			      const struct sandbox_info *info, const char *name,
			      struct strlist labels)
{
	return value_matches(choice->name, name) &&
	       value_matches(choice->image, info->container.image) &&
	       value_matches(choice->pod, info->container.pod) &&
	       value_matches(choice->namespace, info->container.namespace) &&
	       pairs_match(choice->labels, labels);
}
