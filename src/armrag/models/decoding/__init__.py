"""RAG's marginalised decoding (Lewis et al. 2020), ignorant of retrieval and of text."""
